<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>com.github.sluicemq</groupId>
    <artifactId>activemq</artifactId>
    <version>0</version>
    <relativePath>../../../integration/jvm/activemq</relativePath>
  </parent>
  <artifactId>bench-activemq</artifactId>
  <description>The ActiveMQ of the tests, with what it needs to read an activemq.xml.</description>

  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-spring</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>org.springframework</groupId><artifactId>spring-context</artifactId><version>6.2.19</version></dependency>
  </dependencies>
</project>
