<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent><groupId>org.springframework.boot</groupId><artifactId>spring-boot-starter-parent</artifactId><version>3.5.16</version><relativePath/></parent>
  <groupId>com.github.sluicemq</groupId>
  <artifactId>boot</artifactId>
  <version>0</version>
  <description>The class path of a Spring Boot application with a Camel route.</description>

  <properties>
    <camel>4.17.0</camel>
  </properties>

  <dependencies>
    <dependency><groupId>org.springframework.boot</groupId><artifactId>spring-boot-starter-activemq</artifactId></dependency>
    <dependency><groupId>org.messaginghub</groupId><artifactId>pooled-jms</artifactId></dependency>
    <dependency><groupId>org.apache.camel.springboot</groupId><artifactId>camel-spring-boot-starter</artifactId><version>${camel}</version></dependency>
    <dependency><groupId>org.apache.camel.springboot</groupId><artifactId>camel-jms-starter</artifactId><version>${camel}</version></dependency>
  </dependencies>
</project>
