"""The app's side of Postgres."""
