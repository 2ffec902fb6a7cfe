implementation("{{ group }}:{{ artifact }}:{{ version }}")
{% for classifier in classifiers %}
runtimeOnly("{{ group }}:{{ artifact }}:{{ version }}:{{ classifier }}")
{% endfor %}
