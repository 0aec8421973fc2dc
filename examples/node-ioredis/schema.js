import pg from "pg";

const database = new pg.Client(process.env.DATABASE_URL);
await database.connect();
await database.query(`
  create table profiles (name text primary key, bio text not null, version integer not null default 1);

  create function next_version() returns trigger language plpgsql as $$
  begin
    new.version := old.version + 1;
    return new;
  end $$;
  create trigger next_version before update on profiles
  for each row execute function next_version();

  create function announce() returns trigger language plpgsql as $$
  begin
    perform pg_notify('profiles', json_build_object('name', new.name, 'version', new.version)::text);
    return null;
  end $$;
  create trigger announce after insert or update on profiles
  for each row execute function announce();
`);
await database.end();
