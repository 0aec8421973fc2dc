"""The Locust subprocess. Importing Locust patches the whole process, so nothing else may."""
