<!-- A loopback ActiveMQ with statistics, for the collector's tests. It keeps nothing across a restart. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="classic" persistent="false" useJmx="false"
          advisorySupport="${advisories}" dataDirectory="${dir}">
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="chatty.>" advisoryForDelivery="true" includeBodyForAdvisory="true" sendAdvisoryIfNoConsumers="true"/>
    </policyEntries></policyMap></destinationPolicy>
    <plugins><statisticsBrokerPlugin/></plugins>
    <transportConnectors><transportConnector uri="stomp://${address}"/></transportConnectors>
  </broker>
</beans>
