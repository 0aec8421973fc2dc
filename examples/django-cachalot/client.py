"""How cachelab uses the catalogue. This runs in cachelab's environment, not the service's."""

import requests


class Editor:
    def __init__(self, base_url: str) -> None:
        self.base_url = base_url
        self.session = requests.Session()
        self.session.trust_env = False  # no proxy between here and the lab

    def login(self) -> None:
        self.session.get(f"{self.base_url}/login").raise_for_status()
        reply = self.post("/login", username="editor", password="for-the-lab-only")
        if not reply.is_redirect:
            raise RuntimeError("the login was refused")

    def read(self, key: int) -> str | None:
        reply = self.session.get(f"{self.base_url}/products/{key}")
        if reply.status_code == 404:
            return None
        reply.raise_for_status()
        return str(reply.json()["description"])

    def write(self, key: int, value: str) -> None:
        self.post(f"/products/{key}", description=value)

    def post(self, path: str, **form: str) -> requests.Response:
        form["csrfmiddlewaretoken"] = self.session.cookies["csrftoken"]
        reply = self.session.post(self.base_url + path, form, allow_redirects=False)
        reply.raise_for_status()
        return reply
