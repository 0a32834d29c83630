"""The explorer: live pages that are made of the report's findings and charts."""

from beliefwax.service.explorer.routes import router

__all__ = ["router"]
