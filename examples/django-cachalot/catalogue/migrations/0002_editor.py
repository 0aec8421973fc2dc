from django.apps.registry import Apps
from django.contrib.auth.hashers import make_password
from django.db import migrations


def add_editor(apps: Apps, schema_editor: object) -> None:
    users = apps.get_model("auth", "User").objects
    users.create(username="editor", password=make_password("for-the-lab-only"))


class Migration(migrations.Migration):
    dependencies = (
        ("catalogue", "0001_initial"),
        ("auth", "0012_alter_user_first_name_max_length"),
    )
    operations = (migrations.RunPython(add_editor),)
