<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>client</artifactId>
  <version>0</version>
  <description>The class path of programs that use nothing but ActiveMQ's client.</description>

  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-client</artifactId><version>6.3.3</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
  </dependencies>
</project>
