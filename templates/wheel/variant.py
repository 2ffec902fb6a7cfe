"""One variant of a native library, described for the loader {{ loader }}."""

from __future__ import annotations

DISTRIBUTION = {{ distribution | python }}
VERSION = {{ version | python }}
TESTS = {{ tests | python }}
LIBRARY = {{ library | python }}

# The SDK's libraries in load order, and whether each is linked rather than opened by name.
RUNTIME: list[tuple[str, bool]] = [
{% for library in runtime.libraries %}
    ({{ library.name | python }}, {{ "True" if library.linked else "False" }}),
{% endfor %}
]
HOST_LIBRARIES: list[str] = [{{ runtime.host_libraries | map("python") | join(", ") }}]
SDK_VARIABLES: list[str] = [{{ sdk_variables | map("python") | join(", ") }}]
WHEEL_DIRS: list[str] = [{{ wheel_dirs | map("python") | join(", ") }}]
ENV: dict[str, str] = {
{% for name, value in runtime.env | items %}
    {{ name | python }}: {{ value | python }},
{% endfor %}
}

# Title, SONAME, version function, how it is called, the units of its number, and the build's version.
CHECKS: list[tuple[str, str, str | None, str, list[list[int]], str]] = [
{% for it in runtime.checks %}
    ({{ it.check.title | python }}, {{ it.soname | python }}, {{ it.check.function | python if it.check.function else "None" }}, {{ it.check.call | python }}, [{% for steps in it.check.units %}[{{ steps | join(", ") }}]{{ "" if loop.last else ", " }}{% endfor %}], {{ it.version | python }}),
{% endfor %}
]
