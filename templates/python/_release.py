"""The variants of this release, the most preferred first, and those that only earlier releases have."""

from . import _rule

NAME = {{ name | python }}
VERSION = {{ version | python }}
DISTRIBUTION = {{ distribution | python }}
ENV_PREFIX = {{ env_prefix | python }}
{% for title, table in [["VARIANTS", rows], ["DROPPED", dropped]] %}

{{ title }}: list[_rule.Variant] = [{{ "" if table else "]" }}
{% for row in table %}
    _rule.Variant(
        name={{ row.name | python }},
        module={{ row.package | python }},
        platform={{ row.platform | python }},
        glibc={{ row.glibc | python }},
        cpu_features=[{{ row.cpu_features | map("python") | join(", ") }}],
{% if row.gpu %}
        gpu=_rule.Gpu(
            native=[{{ row.gpu.native | join(", ") }}],
            ptx={{ row.gpu.ptx or "None" }},
            newest={{ row.gpu.newest or "None" }},
            native_driver={{ row.gpu.native_driver | python }},
            ptx_driver={{ row.gpu.ptx_driver | python }},
        ),
{% else %}
        gpu=None,
{% endif %}
        notice={{ row.notice | python }},
    ),
{% endfor %}
{% if table %}
]
{% endif %}
{% endfor %}
