from scripts.reference import format_pages

for path, text in format_pages().items():
    path.write_text(text, encoding="utf-8")
