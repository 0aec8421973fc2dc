import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import pytest

from cachelab.lab.runtimes.programs import search_path
from tests.traffic.apps import App, Links
from tests.traffic.bench import Bench, wait_until

_database_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres_url():
    initdb = shutil.which("initdb", path=search_path())
    user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        if user:
            shutil.chown(folder, user)
        quiet = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        subprocess.run([initdb, "-N", "-A", "trust", "-U", "lab", "data"], check=True, **quiet)
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        options = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        server = subprocess.Popen([Path(initdb).resolve().with_name("postgres"), *options], **quiet)
        url = f"postgresql://lab:sesame@127.0.0.1:{port}/"

        def answers():
            try:
                psycopg2.connect(url + "postgres").close()
            except psycopg2.OperationalError:
                return False
            return True

        try:
            wait_until(answers)
            yield url
        finally:
            server.send_signal(3)  # immediate shutdown
            server.wait()


@pytest.fixture
def new_links(postgres_url):
    made = []

    def make():
        name = f"links{next(_database_numbers)}"
        admin = psycopg2.connect(postgres_url + "postgres")
        admin.autocommit = True
        admin.cursor().execute(f"create database {name}")
        admin.close()
        made.append(Links(postgres_url + name))
        return made[-1]

    yield make
    for links in made:
        links.close()


@pytest.fixture
def bench(new_links, tmp_path):
    links = new_links()
    east, west = App("east", links), App("west", links)
    yield Bench(tmp_path, links, east, west)
    east.stop()
    west.stop()
