[{{ group }}/{{ artifact }} "{{ version }}"]
{% for classifier in classifiers %}
[{{ group }}/{{ artifact }} "{{ version }}" :classifier "{{ classifier }}"]
{% endfor %}
