[{{ group }}/{{ artifact }} "{{ version }}"]
[{{ group }}/{{ artifact }} "{{ version }}" :classifier "{{ classifier }}"]
