"""A verdict as terminal text, HTML, JUnit or Markdown."""
