<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>differential-javax</artifactId>
  <version>0</version>
  <description>What the driver needs beside Debian's client of ActiveMQ 5, which has the package javax.jms.</description>

  <properties>
    <debian>/usr/share/java</debian>
  </properties>

  <dependencies>
    <dependency><groupId>jakarta.jms</groupId><artifactId>jakarta.jms-api</artifactId><version>2.0.3</version></dependency>
    <dependency><groupId>com.fasterxml.jackson.core</groupId><artifactId>jackson-databind</artifactId><version>2.22.4</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version></dependency>
    <dependency><groupId>debian</groupId><artifactId>client</artifactId><version>0</version><scope>system</scope><systemPath>${debian}/activemq-client.jar</systemPath></dependency>
    <dependency><groupId>debian</groupId><artifactId>hawtbuf</artifactId><version>0</version><scope>system</scope><systemPath>${debian}/hawtbuf.jar</systemPath></dependency>
    <dependency><groupId>debian</groupId><artifactId>management</artifactId><version>0</version><scope>system</scope><systemPath>${debian}/geronimo-j2ee-management-1.1-spec.jar</systemPath></dependency>
  </dependencies>
</project>
