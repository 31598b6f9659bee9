<?xml version="1.0" encoding="UTF-8"?>
<!-- Nothing is built: this only lets Maven resolve the jars that PySpark needs for Delta. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>prodelta</groupId>
  <artifactId>interop-jars</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>io.delta</groupId>
      <artifactId>delta-spark_4.2_2.13</artifactId>
      <version>4.4.1</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>
</project>
