package schema

import (
	"cmp"
	"strings"
)

// ElementOf returns the element that stands for a Java class. For a class that has none, it returns the class's
// simple name and true.
func ElementOf(class string) (element string, foreign bool) {
	name := class[strings.LastIndexByte(class, '.')+1:]
	switch {
	case name == "":
		return "bean", true
	case strings.HasSuffix(name, "PlaceholderConfigurer"):
		return "property-placeholder", false
	case class == "java.lang.String", class == "io.fabric8.insight.log.log4j.Log4jLogQuery":
		return name, false
	case strings.HasSuffix(name, "DataSource"):
		return "DataSource", false
	case strings.HasPrefix(class, "org.jasypt."):
		return "jasypt", false
	case !strings.HasPrefix(class, "org.apache.activemq."):
		return name, true
	}
	if element = cmp.Or(elementNames[name], strings.ToLower(name[:1])+name[1:]); For(element, "").Class == Unknown {
		return name, true
	}
	return element, false
}

// elementNames lists ActiveMQ's classes whose element is not simply their name with a small first letter.
var elementNames = map[string]string{
	"XBeanBrokerService": "broker", "XBeanAuthorizationEntry": "authorizationEntry", "XBeanAuthorizationMap": "authorizationMap",
	"DefaultAuthorizationMap": "authorizationMap", "SpringSslContext": "sslContext", "DiscoveryNetworkConnector": "networkConnector",
	"ActiveMQQueue": "queue", "ActiveMQTopic": "topic", "ActiveMQTempQueue": "tempQueue", "ActiveMQTempTopic": "tempTopic",
	"DefaultDestinationMapEntry": "destinationEntry", "DiscardingDeadLetterStrategy": "discarding",

	"DestinationPathSeparatorBroker": "destinationPathSeparatorPlugin", "UDPTraceBrokerPlugin": "udpTraceBrokerPlugin",
	"SubQueueSelectorCacheBrokerPlugin": "virtualSelectorCacheBrokerPlugin",

	"FilePendingSubscriberMessageStoragePolicy": "fileCursor", "VMPendingSubscriberMessageStoragePolicy": "vmCursor",
	"FilePendingQueueMessageStoragePolicy": "fileQueueCursor", "VMPendingQueueMessageStoragePolicy": "vmQueueCursor",
	"StorePendingQueueMessageStoragePolicy": "storeCursor", "VMPendingDurableSubscriberMessageStoragePolicy": "vmDurableCursor",
	"FilePendingDurableSubscriberMessageStoragePolicy":  "fileDurableSubscriberCursor",
	"StorePendingDurableSubscriberMessageStoragePolicy": "storeDurableSubscriberCursor",

	"KahaDBPersistenceAdapter": "kahaDB", "MultiKahaDBPersistenceAdapter": "mKahaDB", "FilteredKahaDBPersistenceAdapter": "filteredKahaDB",
	"JobSchedulerStoreImpl": "kahaDBJobScheduler", "JDBCPersistenceAdapter": "jdbcPersistenceAdapter",
	"PersistenceAdapterFactoryBean": "journaledJDBC", "DB2JDBCAdapter": "db2JDBCAdapter", "H2JDBCAdapter": "h2-jdbc-adapter",
	"HsqldbJDBCAdapter": "hsqldb-jdbc-adapter", "MaxDBJDBCAdapter": "maxdb-jdbc-adapter", "MySqlJDBCAdapter": "mysql-jdbc-adapter",
	"PostgresqlJDBCAdapter": "postgresql-jdbc-adapter", "SybaseJDBCAdapter": "sybase-jdbc-adapter",
	"TransactJDBCAdapter": "transact-jdbc-adapter", "DefaultDatabaseLocker": "database-locker",
	"LeaseDatabaseLocker": "lease-database-locker", "TransactDatabaseLocker": "transact-database-locker", "SharedFileLocker": "shared-file-locker",

	"ActiveMQConnectionFactory": "connectionFactory", "ActiveMQXAConnectionFactory": "xaConnectionFactory",
	"PooledConnectionFactoryBean": "pooledConnectionFactory", "ActiveMQPrefetchPolicy": "prefetchPolicy",
}
