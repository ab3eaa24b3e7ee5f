"""One reader or writer a file. A reader fails as it likes on bad bytes; `detect.read` makes that one clear error."""
