<!-- Five loopback ActiveMQ brokers in one JVM, for the collector's tests. They keep nothing across a restart. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer"/>

  <broker xmlns="http://activemq.apache.org/schema/core" id="classic" brokerName="classic" persistent="false" dataDirectory="${dir}">
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="chatty.>" advisoryForDelivery="true" includeBodyForAdvisory="true" sendAdvisoryIfNoConsumers="true"/>
    </policyEntries></policyMap></destinationPolicy>
    <managementContext><managementContext createConnector="false"/></managementContext>
    <plugins><statisticsBrokerPlugin/></plugins>
    <transportConnectors><transportConnector uri="tcp://${classic.openwire}"/><transportConnector uri="stomp://${classic}"/></transportConnectors>
  </broker>

  <!-- These two have no JMX, and one mirror's topic is bridged between them. -->
  <broker xmlns="http://activemq.apache.org/schema/core" id="hub" brokerName="hub" persistent="false" useJmx="false" useMirroredQueues="true" dataDirectory="${dir}">
    <plugins><statisticsBrokerPlugin/></plugins>
    <transportConnectors><transportConnector uri="tcp://${hub.openwire}"/><transportConnector uri="stomp://${hub}"/></transportConnectors>
  </broker>
  <broker xmlns="http://activemq.apache.org/schema/core" id="peer" brokerName="peer" persistent="false" useJmx="false" useMirroredQueues="true" dataDirectory="${dir}">
    <networkConnectors>
      <networkConnector uri="static:(vm://hub?create=false)">
        <staticallyIncludedDestinations><topic physicalName="VirtualTopic.Mirror.orders"/></staticallyIncludedDestinations>
        <dynamicallyIncludedDestinations><topic physicalName="VirtualTopic.Mirror.orders"/></dynamicallyIncludedDestinations>
      </networkConnector>
    </networkConnectors>
    <plugins><statisticsBrokerPlugin/></plugins>
    <transportConnectors><transportConnector uri="tcp://${peer.openwire}"/><transportConnector uri="stomp://${peer}"/></transportConnectors>
  </broker>

  <!-- It wants a login, and has no statistics. -->
  <broker xmlns="http://activemq.apache.org/schema/core" id="locked" brokerName="locked" persistent="false" useJmx="false" dataDirectory="${dir}">
    <plugins>
      <simpleAuthenticationPlugin><users><authenticationUser username="ann" password="p@ss" groups="all"/></users></simpleAuthenticationPlugin>
    </plugins>
    <transportConnectors><transportConnector uri="tcp://${locked.openwire}"/><transportConnector uri="stomp://${locked}"/></transportConnectors>
  </broker>

  <broker xmlns="http://activemq.apache.org/schema/core" id="strict" brokerName="strict" persistent="false" useJmx="false" dataDirectory="${dir}">
    <plugins>
      <statisticsBrokerPlugin/>
      <simpleAuthenticationPlugin>
        <users>
          <authenticationUser username="ann" password="p@ss" groups="all,watchers"/>
          <authenticationUser username="bob" password="p@ss" groups="all"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry queue="orders" read="all" write="all" admin="all"/>
        <authorizationEntry topic="ActiveMQ.Advisory.>" read="watchers" write="all" admin="all"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    <transportConnectors><transportConnector uri="tcp://${strict.openwire}"/><transportConnector uri="stomp://${strict}"/></transportConnectors>
  </broker>

  <broker xmlns="http://activemq.apache.org/schema/core" id="broker" brokerName="mute" persistent="false" useJmx="false" advisorySupport="false" dataDirectory="${dir}">
    <transportConnectors><transportConnector uri="tcp://${mute.openwire}"/><transportConnector uri="stomp://${mute}"/></transportConnectors>
  </broker>
</beans>
