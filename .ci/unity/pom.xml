<project xmlns="http://maven.apache.org/POM/4.0.0">
  <!-- The jars of Unity Catalog's server, which .ci/with-unity copies. -->
  <modelVersion>4.0.0</modelVersion>
  <groupId>prodelta</groupId>
  <artifactId>unity-server</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.unitycatalog</groupId>
      <artifactId>unitycatalog-server</artifactId>
      <version>0.8.0</version>
      <exclusions>
        <exclusion>
          <groupId>com.linecorp.armeria</groupId>
          <artifactId>armeria-prometheus1</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>com.linecorp.armeria</groupId>
      <artifactId>armeria</artifactId>
      <version>1.40.0</version>
    </dependency>
  </dependencies>
</project>
