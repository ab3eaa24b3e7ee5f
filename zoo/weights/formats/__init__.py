"""One format a file. A reader fails as it likes on bad bytes; `zoo.loading.formats` makes that one clear error."""
