<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>differential</artifactId>
  <version>0</version>
  <description>The class path of the Java clients.</description>

  <properties>
    <activemq>6.3.3</activemq>
    <qpid-jms>2.9.0</qpid-jms>
    <spring>6.2.19</spring>
  </properties>

  <dependencies>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-client</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-openwire-legacy</artifactId><version>${activemq}</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-databind</artifactId><version>2.22.4</version></dependency>
    <dependency><groupId>org.apache.qpid</groupId><artifactId>qpid-jms-client</artifactId><version>${qpid-jms}</version></dependency>
    <dependency><groupId>org.springframework</groupId><artifactId>spring-jms</artifactId><version>${spring}</version></dependency>
    <dependency><groupId>org.springframework</groupId><artifactId>spring-websocket</artifactId><version>${spring}</version></dependency>
    <dependency><groupId>io.projectreactor.netty</groupId><artifactId>reactor-netty-http</artifactId><version>1.2.18</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
  </dependencies>
</project>
