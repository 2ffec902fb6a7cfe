pip install '{{ loader }}[{{ extra }}]=={{ version }}'
