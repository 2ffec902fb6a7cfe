implementation("{{ group }}:{{ artifact }}:{{ version }}")
runtimeOnly("{{ group }}:{{ artifact }}:{{ version }}:{{ classifier }}")
