libraryDependencies += "{{ group }}" % "{{ artifact }}" % "{{ version }}"
libraryDependencies += "{{ group }}" % "{{ artifact }}" % "{{ version }}" classifier "{{ classifier }}"
