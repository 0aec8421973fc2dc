from django.db import models
from hierarkey.models import Hierarkey

hierarkey = Hierarkey(attribute_name="settings")


@hierarkey.add(cache_namespace="shop")
class Shop(models.Model):
    """Its `settings` are rows of another table, which hierarkey caches."""
