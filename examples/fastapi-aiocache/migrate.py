import asyncio
import os

import asyncpg


async def migrate() -> None:
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    await connection.execute("create table articles (slug text primary key, body text not null)")
    await connection.close()


asyncio.run(migrate())
