"""Registries that can't be installed here, as stubs that keep the habits read in their sources."""

from tests.support.stub_registry import StubRegistry, error


class Guarded(StubRegistry):
    """It has ACLs on subjects. None grants every subject."""

    readable: set[str] | None = None
    writable: set[str] | None = None

    def answer(self, method, path, body, query):
        match method, *path:
            case "GET", "schemas", "ids", number:
                holders = [name for name, ids in self.subjects.items() if int(number) in ids]
                if not any(_granted(self.readable, name) for name in holders):
                    return self.hidden_id()
            case ("POST", "subjects", subject, "versions") | ("PUT" | "DELETE", "config", subject):
                if not _granted(self.writable, subject):
                    return self.denied(subject)
            case _, "subjects" | "config", subject, *_ if not _granted(self.readable, subject):
                return self.denied(subject)
        return super().answer(method, path, body, query)


class Redpanda(Guarded):
    """Its authorization.cc: an id under no subject that we may read is 403, made up or not."""

    def hidden_id(self):
        return error(403, 403, "Forbidden (missing required ACLs)")

    def denied(self, subject):
        return self.hidden_id()


class Karapace(Guarded):
    """From 6.2, what is denied reads as what does not exist."""

    def hidden_id(self):
        return error(404, 40403, "Schema not found")

    def denied(self, subject):
        return error(404, 40401, f"Subject '{subject}' not found.")


class OlderKarapace(Karapace):
    """Its controller.py hides an id, but its routers/subjects.py denies a subject openly."""

    def denied(self, subject):
        return 403, {"message": "Forbidden"}


def _granted(subjects, subject):
    return subjects is None or subject in subjects
