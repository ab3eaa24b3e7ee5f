"""One HTML page that shows a model's scores and its mistakes. A task's part is a module beside its template."""
