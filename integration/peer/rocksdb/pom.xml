<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>merger.peer</groupId>
  <artifactId>rocksdb</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <properties><flink>2.2.1</flink></properties>
  <dependencies>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-statebackend-rocksdb</artifactId><version>${flink}</version></dependency>
  </dependencies>
</project>
