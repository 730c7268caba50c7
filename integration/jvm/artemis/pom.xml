<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>artemis</artifactId>
  <version>0</version>
  <description>The class path of Artemis as a peer.</description>

  <properties>
    <artemis>2.42.0</artemis>
  </properties>

  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>artemis-server</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>artemis-stomp-protocol</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>artemis-amqp-protocol</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>artemis-openwire-protocol</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
  </dependencies>
</project>
