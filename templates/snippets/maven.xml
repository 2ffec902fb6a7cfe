<dependency>
  <groupId>{{ group }}</groupId>
  <artifactId>{{ artifact }}</artifactId>
  <version>{{ version }}</version>
</dependency>
<dependency>
  <groupId>{{ group }}</groupId>
  <artifactId>{{ artifact }}</artifactId>
  <version>{{ version }}</version>
  <classifier>{{ classifier }}</classifier>
</dependency>
