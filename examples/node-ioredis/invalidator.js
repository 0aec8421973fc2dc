// One in each region: hears of every commit from the primary, and invalidates the region's cache.
import { createServer } from "node:http";
import pg from "pg";
import { cache } from "./cache.js";

const primary = new pg.Client(process.env.DATABASE_URL);
primary.on("notification", ({ payload }) => cache.invalidate(JSON.parse(payload)));
await primary.connect();
await primary.query("listen profiles");

createServer((_, response) => response.end("listening")).listen(process.env.HEALTH_PORT);
