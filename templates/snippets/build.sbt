libraryDependencies += "{{ group }}" % "{{ artifact }}" % "{{ version }}"
{% for classifier in classifiers %}
libraryDependencies += "{{ group }}" % "{{ artifact }}" % "{{ version }}" classifier "{{ classifier }}"
{% endfor %}
