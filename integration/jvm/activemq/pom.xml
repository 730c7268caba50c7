<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>activemq</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <description>The class path of ActiveMQ as a peer.</description>

  <properties>
    <activemq>6.3.3</activemq>
  </properties>

  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-broker</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-kahadb-store</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-stomp</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-amqp</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>com.thoughtworks.xstream</groupId><artifactId>xstream</artifactId><version>1.4.21</version></dependency>
    <dependency><groupId>org.codehaus.jettison</groupId><artifactId>jettison</artifactId><version>1.5.7</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
  </dependencies>
</project>
