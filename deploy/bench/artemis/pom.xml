<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>bench-artemis</artifactId>
  <version>0</version>
  <description>The class path of the Artemis that Sluice is measured against.</description>

  <properties>
    <artemis>2.57.0</artemis>
  </properties>

  <dependencies>
    <dependency><groupId>org.apache.artemis</groupId><artifactId>artemis-server</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.artemis</groupId><artifactId>artemis-stomp-protocol</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.artemis</groupId><artifactId>artemis-amqp-protocol</artifactId><version>${artemis}</version></dependency>
    <dependency><groupId>org.apache.artemis</groupId><artifactId>artemis-openwire-protocol</artifactId><version>${artemis}</version></dependency>
    <!-- Artemis takes its OpenWire encoding from this. -->
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-client</artifactId><version>5.19.9</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
  </dependencies>
</project>
