import os

import dj_database_url

SECRET_KEY = "for-the-lab-only"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "catalogue.views"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "cachalot", "catalogue"]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
# Never in production. The lab logs in dozens of times, and a good hash takes a core for each.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": dj_database_url.config("DATABASE_URL", conn_max_age=None),
    "replica": dj_database_url.config("REPLICA_URL", conn_max_age=None),
}
DATABASE_ROUTERS = ["catalogue.replica.Router"]
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": os.environ["REDIS_URL"],
    }
}
INVALIDATE_REPLICA = os.environ["INVALIDATE_REPLICA"]  # never, once or twice
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "root": {"handlers": ["console"]},
}
