package importconfig

// This file puts every name of ActiveMQ's schema, from 5.17 to 6.3, in a class. A name that is not here changes
// delivery. To carry a setting over, read it in a converter and move it to a row of the class carried.

const (
	ownStore    = "KeelMQ has its own store, which syncs every confirmed message; keelmq migrate moves the messages"
	ownDisk     = "KeelMQ uses the disk until it is nearly full; max-bytes in a policy limits a queue"
	spills      = "KeelMQ keeps on disk what does not fit in memory"
	noJMX       = "there is no JMX; the HTTP listener has the console, the metrics and Jolokia"
	javaOnly    = "it tunes the JVM or ActiveMQ's internals"
	logsOnly    = "it affects only logs and statistics"
	networkOnly = "it matters only in a network of brokers"
	obsolete    = "ActiveMQ no longer acts on it"
	ownAudit    = "KeelMQ always recognises a resent message, and dead-letters every copy that fails"
	clientSide  = "it configures a client, not the broker"

	noNetwork   = "KeelMQ joins no network of brokers, so no message will pass to or from the other brokers"
	noBridge    = "KeelMQ has no JMS bridges, so no message will pass to or from the other provider"
	noDiscovery = "KeelMQ does not announce itself, so clients with a discovery: URL will not find it"
	noMirror    = "KeelMQ does not copy a queue's messages to a mirror topic; forward with keep-copy does the same for one queue"
	noStandby   = "the lock keeps a standby broker idle, but two KeelMQ brokers would both serve, each with its own messages: run one, or a cluster"
	noForward   = "this forward is left out, and every message will also stay at the composite destination"
	noLDAP      = "KeelMQ cannot read rights from LDAP"
	javaObject  = "KeelMQ runs no Java, and cannot tell what this object does to messages"
	mayRestrict = "it may restrict clients, and KeelMQ cannot do the same"
)

// schema gives the class of each element. Rows are the classes of its attributes and nested properties.
// In a row, name=value is harmless with that value, and name=a|b with either. * stands for all other names.
// An element of the class changes or guards needs no rows, because it is left out whole.
var schema = []section{
	// The broker

	{"broker brokerService", carried, "", []row{
		{carried, `brokerName advisorySupport schedulerSupport populateJMSXUserID useVirtualTopics schedulePeriodForDestinationPurge
			offlineDurableSubscriberTimeout transportConnectorURIs`, ""},
		{holds, `destinationInterceptors destinationPolicy destinations plugins sslContext systemUsage transportConnectors
			persistenceAdapter persistenceFactory managementContext networkConnectors jmsBridgeConnectors proxyConnectors services
			producerSystemUsage consumerSystemUsage`, ""},
		{harmless, `dataDirectory dataDirectoryFile tmpDataDirectory tempDataStore schedulerDirectory schedulerDirectoryFile
			jobSchedulerStore storeOpenWireVersion ioExceptionHandler`, ownStore},
		{harmless, `adjustUsageLimits diskUsageCheckRegrowThreshold schedulePeriodForDiskUsageCheck consumerSystemUsagePortion
			producerSystemUsagePortion splitSystemUsageForProducersConsumers`, ownDisk},
		{harmless, "useJmx adminView brokerObjectName mbeanInvocationTimeout populateUserNameInMBeans", noJMX},
		{harmless, `brokerContext brokerId cacheTempDestinations dedicatedTaskRunner virtualThreadTaskRunner keepDurableSubsActive
			enableMessageExpirationOnActiveDurableSubs maxPurgedDestinationsPerSweep offlineDurableSubscriberTaskSchedule
			persistenceTaskRunnerFactory persistenceThreadPriority restartAllowed shutdownHooks start startAsync startException
			systemExitOnShutdown systemExitOnShutdownExitCode taskRunnerFactory taskRunnerPriority timeBeforePurgeTempDestinations
			useLocalHostBrokerName useShutdownHook vmConnectorURI`, javaOnly},
		{harmless, "enableStatistics useLoggingForShutdownErrors", logsOnly},
		{harmless, "monitorConnectionSplits networkConnectorStartAsync useVirtualDestSubs useVirtualDestSubsOnCreation", networkOnly},
		{harmless, "passiveSlave shutdownOnMasterFailure shutdownOnSlaveFailure waitForSlave waitForSlaveTimeout", obsolete},
		{harmless, "maxSchedulerRepeatAllowed maxUncommittedCount maxInflatedDataSize", "KeelMQ has its own limits, which keep it within its memory"},
		{harmless, "useAuthenticatedPrincipalForJMSXUserID", "JMSXUserID is always the user who logged in"},
		{harmless, "useTempMirroredQueues", "it matters only with mirrored queues"},
		{changes, "persistent=true", "ActiveMQ forgot all messages when it stopped, and KeelMQ will keep the persistent ones"},
		{changes, "deleteAllMessagesOnStartup=false", "ActiveMQ deleted all messages when it started, and KeelMQ will keep them"},
		{changes, "rollbackOnlyOnAsyncException=true", "a transaction in which a send failed will be rolled back, not committed without that message"},
		{changes, "allowTempAutoCreationOnSend=false", "a send to a temporary destination that does not exist will be refused"},
		{changes, "rejectDurableConsumers=false", "clients will be able to make durable subscriptions"},
		{changes, "anonymousProducerAdvisorySupport=false", "KeelMQ sends no advisory about a producer that names no destination"},
		{changes, "useMirroredQueues=false", noMirror},
		{changes, "networkConnectorURIs", noNetwork},
		{guards, "messageAuthorizationPolicy regionBroker destinationFactory", mayRestrict},
	}},
	{"managementContext", harmless, noJMX, []row{
		{harmless, `MBeanServer allowRemoteAddressInMBeanNames brokerName connectorHost connectorPath connectorPort createConnector
			createMBeanServer environment findTigerMbeanServer jmxDomainName rmiServerPort server suppressMBean useMBeanServer`, ""},
	}},
	{"taskRunnerFactory", harmless, javaOnly, []row{
		{harmless, `daemon dedicatedTaskRunner virtualThreadTaskRunner executor maxIterationsPerRun maxThreadPoolSize name priority
			rejectedTaskHandler shutdownAwaitTermination threadClassLoader`, ""},
	}},
	{"systemUsage", carried, "", []row{
		{carried, "sendFailIfNoSpace sendFailIfNoSpaceAfterTimeout", ""},
		{holds, "memoryUsage storeUsage tempUsage jobSchedulerUsage", ""},
		{harmless, "adapter checkLimitsLogLevel executor jobSchedulerStore name parent sendFailIfNoSpaceExplicitySet tempStore", javaOnly},
	}},
	{"memoryUsage", carried, "", []row{
		{carried, "limit", ""},
		{harmless, "percentOfJvmHeap", "there is no JVM; memory bounds the whole broker, at 512 MiB by default"},
		{harmless, "executor limiter name parent percentUsage percentUsageMinDelta pollingTime portion usage usagePortion", javaOnly},
	}},
	{"storeUsage tempUsage jobSchedulerUsage usageCapacity defaultUsageCapacity", harmless, ownDisk, []row{
		{harmless, "executor limit limiter name parent percentLimit percentUsage percentUsageMinDelta pollingTime store total usagePortion", ""},
	}},

	// Connectors

	{"transportConnector", carried, "", []row{
		{carried, "uri name autoStart updateClusterClients", ""},
		{harmless, "brokerInfo brokerService disableAsyncDispatch enableStatusMonitor taskRunnerFactory", javaOnly},
		{harmless, "displayStackTrace warnOnRemoteClose", logsOnly},
		{harmless, "auditNetworkProducers rebalanceClusterClients updateClusterClientsOnRemove updateClusterFilter", networkOnly},
		{holds, "publishedAddressPolicy", ""},
		{harmless, "maximumConsumersAllowedPerConnection maximumProducersAllowedPerConnection", "limits.consumers and limits.producers bound the whole broker"},
		{changes, "allowLinkStealing=false", "a second connection with the same client id will be refused, where it took the first one's place"},
		{changes, "discoveryUri discoveryAgent", noDiscovery},
		{guards, "messageAuthorizationPolicy server", mayRestrict},
	}},
	{"publishedAddressPolicy", harmless, "only a cluster tells clients its addresses, which advertise sets on each node", []row{
		{harmless, "clusterClientUriQuery hostMapping portMapping publishedHostStrategy", ""},
	}},
	// The options of a connector's URL, without the prefix "transport.", which most may have.
	{urlOptions, carried, "", []row{
		{carried, `maximumConnections wireFormat.maxFrameSize wireFormat.maxFrameSizeEnabled needClientAuth wantClientAuth enabledProtocols
			auto.protocols`, ""},
		{harmless, `backlog closeAsync connectionTimeout daemon diffServ ioBufferSize joinOnStop keepAlive socketBufferSize soLinger
			soTimeout soWriteTimeout stackSize tcpNoDelay typeOfService useLocalHost useQueueForAccept reuseAddress threadName
			maxConnectionThreadPoolSize protocolDetectionTimeOut auto.maxConnectionThreadPoolSize auto.protocolDetectionTimeOut
			websocket.maxTextMessageSize websocket.maxBinaryMessageSize websocket.maxIdleTime websocket.inputBufferSize http.enableTrace`,
			"KeelMQ sets up its sockets by itself"},
		{harmless, `wireFormat.cacheEnabled wireFormat.cacheSize wireFormat.host wireFormat.includePlatformDetails wireFormat.platformDetails
			wireFormat.providerName wireFormat.providerVersion wireFormat.sizePrefixDisabled wireFormat.stackTraceEnabled
			wireFormat.tcpNoDelayEnabled wireFormat.tightEncodingEnabled wireFormat.version minmumWireFormatVersion`,
			"KeelMQ agrees on the encoding with each client"},
		{harmless, `wireFormat.maxInactivityDuration wireFormat.maxInactivityDurationInitalDelay wireFormat.connectionAttemptTimeout
			maxInactivityDuration maxInactivityDurationInitalDelay connectAttemptTimeout useInactivityMonitor useKeepAlive
			keepAliveResponseRequired readCheckTime writeCheckTime initialDelayTime defaultHeartBeat hbGracePeriodMultiplier`,
			"KeelMQ agrees on heartbeats with each client"},
		{harmless, "wireFormat.maxDataLength maxDataLength maxFrameSize", "max-frame-size bounds every frame"},
		{harmless, "wireformat.maxFrameSize", "ActiveMQ ignores this spelling"},
		{harmless, "trace logWriterName dynamicManagement startLogging jmxPort", logsOnly},
		{harmless, "enabledCipherSuites", "KeelMQ offers Go's default cipher suites"},
		{harmless, "defaultKeepAlive subscriptionStrategy activeMQSubscriptionPrefetch publishDollarTopics transformer", "it is for MQTT or AMQP"},
		{changes, "allowLinkStealing=false", "a second connection with the same client id will be refused, where it took the first one's place"},
		{guards, "verifyHostName=false", "KeelMQ does not compare a client's certificate with its host name"},
		{guards, "jetty.config", mayRestrict},
	}},
	{"sslContext", carried, "", []row{
		{carried, "keyStore keyStorePassword keyStoreKeyPassword trustStore trustStorePassword crlPath", ""},
		{harmless, "keyStoreType trustStoreType", "KeelMQ tells a store's type from its content"},
		{harmless, "keyStoreAlgorithm trustStoreAlgorithm protocol provider secureRandom secureRandomAlgorithm", "KeelMQ uses Go's TLS 1.2 and 1.3"},
		{guards, "SSLContext keyManagers trustManagers", mayRestrict},
	}},
	{`networkConnector ldapNetworkConnector multicastNetworkConnector demandForwardingBridge compositeDemandForwardingBridge
		forwardingBridge`, changes, noNetwork, nil},
	{"conditionalNetworkBridgeFilterFactory defaultNetworkBridgeFilterFactory priorityNetworkDispatchPolicy", harmless, networkOnly, []row{
		{harmless, "rateDuration rateLimit replayDelay replayWhenNoConsumers selectorAware", ""},
	}},
	{`jmsQueueConnector jmsTopicConnector inboundQueueBridge inboundTopicBridge outboundQueueBridge outboundTopicBridge
		reconnectionPolicy simpleJmsMessageConvertor`, changes, noBridge, nil},
	{"proxyConnector", changes, "KeelMQ is no proxy, so nothing will listen on this port", nil},

	// Policies

	{"policyMap", carried, "", []row{{holds, "policyEntries entries defaultEntry", ""}}},
	{"policyEntry", carried, "", []row{
		{carried, `queue topic tempQueue tempTopic destination prioritizedMessages usePrefetchExtension alwaysRetroactive
			allConsumersExclusiveByDefault gcInactiveDestinations inactiveTimeoutBeforeGC inactiveTimoutBeforeGC sendFailIfNoSpace
			sendFailIfNoSpaceAfterTimeout queuePrefetch topicPrefetch durableTopicPrefetch queueBrowserPrefetch sendAdvisoryIfNoConsumers
			advisoryForSlowConsumers advisoryWhenFull advisoryForDiscardingMessages advisoryForDelivery advisoryForConsumed`, ""},
		{holds, `deadLetterStrategy dispatchPolicy messageEvictionStrategy messageGroupMapFactory messageInterceptorStrategy
			pendingDurableSubscriberPolicy pendingMessageLimitStrategy pendingQueuePolicy pendingSubscriberPolicy slowConsumerStrategy
			subscriptionRecoveryPolicy`, ""},
		{harmless, "memoryLimit producerFlowControl cursorMemoryHighWaterMark", spills},
		{harmless, "storeUsageHighWaterMark", ownDisk},
		{harmless, "enableAudit maxAuditDepth maxProducersToAudit maxQueueAuditDepth sendDuplicateFromStoreToDLQ", ownAudit},
		{harmless, `doOptimzeMessageStorage lazyDispatch minimumMessageSize optimizeMessageStoreInFlightLimit optimizedDispatch
			reduceMemoryFootprint useCache messageGroupMapFactoryType`, javaOnly},
		{harmless, "maxPageSize maxBrowsePageSize", "selectors and browsers see the whole queue"},
		{harmless, "expireMessagesPeriod maxExpirePageSize", "KeelMQ removes a message when it expires"},
		{harmless, "persistJMSRedelivered", "a redelivery is always flagged, even after a crash"},
		{harmless, `blockedProducerWarningInterval useTopicSubscriptionInflightStats advancedMessageStatisticsEnabled
			advancedNetworkStatisticsEnabled`, logsOnly},
		{harmless, "gcWithNetworkConsumers networkBridgeFilterFactory", networkOnly},
		{changes, "strictOrderDispatch=false", "consumers will take turns, where the first got messages until its prefetch was full"},
		{changes, "useConsumerPriority=true", "a consumer with a higher priority will be served first"},
		{changes, "consumersBeforeDispatchStarts=0 timeBeforeDispatchStarts=0", "dispatch will start with the first consumer, which may get every message group"},
		{changes, "maxDestinations=-1", "clients will be able to create more destinations here; limits.destinations bounds the whole broker"},
		{changes, "advisoryForFastProducers=false advisoryForDispatched=false", "KeelMQ does not send this advisory"},
		{changes, "includeBodyForAdvisory=false", "an advisory will have the message's headers and properties, and not its body"},
		{changes, "allowTempDestinationStealing=false", "only its owner will be able to read a temporary destination"},
	}},
	{"queue topic", carried, "", []row{
		{carried, "physicalName name", ""},
		{holds, "compositeDestinations", ""},
		{harmless, "DLQ", "KeelMQ knows its dead-letter queues from the policies"},
		{changes, "properties", "KeelMQ takes no options for a destination here"},
	}},
	{"tempQueue tempTopic", changes, "only a client can make a temporary destination, so this one will not exist", nil},
	{"sharedDeadLetterStrategy individualDeadLetterStrategy discarding", carried, "", []row{
		{carried, `processExpired processNonPersistent expiration deadLetterQueue queuePrefix topicPrefix destinationPerDurableSubscriber
			queueSuffix topicSuffix useQueueForQueueMessages useQueueForTopicMessages`, ""},
		{harmless, "enableAudit maxAuditDepth maxProducersToAudit", ownAudit},
	}},
	{`noSubscriptionRecoveryPolicy lastImageSubscriptionRecoveryPolicy fixedCountSubscriptionRecoveryPolicy
		fixedSizedSubscriptionRecoveryPolicy timedSubscriptionRecoveryPolicy retainedMessageSubscriptionRecoveryPolicy`, carried, "", []row{
		{carried, "maximumSize recoverDuration", ""},
		{holds, "wrapped", ""},
		{harmless, "broker useSharedBuffer", javaOnly},
		{changes, "buffer", javaObject},
	}},
	{"queryBasedSubscriptionRecoveryPolicy", changes, "KeelMQ runs no Java, so a new subscriber will not get the query's messages", nil},
	{"constantPendingMessageLimitStrategy prefetchRatePendingMessageLimitStrategy", carried, "", []row{{carried, "limit multiplier", ""}}},
	{"oldestMessageEvictionStrategy", harmless, "a slow subscriber always loses its oldest messages first", []row{
		{harmless, "evictExpiredMessagesHighWatermark expiryCheckEnabled", ""},
	}},
	{"oldestMessageWithLowestPriorityEvictionStrategy uniquePropertyMessageEvictionStrategy", changes,
		"a slow subscriber will lose its oldest messages, whatever their priority or properties", nil},
	{"abortSlowConsumerStrategy abortSlowAckConsumerStrategy", carried, "", []row{
		{carried, "abortConnection checkPeriod maxSlowCount maxSlowDuration maxTimeSinceLastAck ignoreIdleConsumers", ""},
		{harmless, "brokerService name", javaOnly},
		{harmless, "ignoreNetworkConsumers", networkOnly},
	}},
	{"roundRobinDispatchPolicy simpleDispatchPolicy strictOrderDispatchPolicy", harmless, "every subscriber gets every message, in one order", nil},
	{"priorityDispatchPolicy", changes, "every subscriber will get a topic's messages, not only those of the highest priority", nil},
	{"clientIdFilterDispatchPolicy", changes, "every subscriber will get a message that names one client id", nil},
	{"queueDispatchSelector simpleDispatchSelector destinationEntry", changes, javaObject, nil},
	{"fileCursor fileDurableSubscriberCursor fileQueueCursor storeCursor storeDurableSubscriberCursor vmCursor vmDurableCursor vmQueueCursor",
		harmless, spills, []row{{harmless, "immediatePriorityDispatch useCache", ""}}},
	{"cachedMessageGroupMapFactory messageGroupHashBucketFactory simpleMessageGroupMapFactory", harmless, "KeelMQ tracks message groups by itself", []row{
		{harmless, "bucketCount cacheSize", ""},
	}},
	{"chainMessageInterceptorStrategy", carried, "", []row{{holds, "messageStrategies", ""}}},
	{"headerMessageInterceptorStrategy", carried, "", []row{
		{carried, "forceDeliveryMode persistent forceExpiration zeroExpirationOverride expirationCeiling futureOnly", ""},
		{harmless, "processNetworkMessages", networkOnly},
	}},

	// Virtual destinations

	{"virtualDestinationInterceptor", carried, "", []row{{holds, "virtualDestinations", ""}}},
	{"virtualTopic", carried, "", []row{
		{carried, "name prefix postfix selectorAware", ""},
		{harmless, "concurrentSend transactedSend", "a message always reaches all of its queues together"},
		{harmless, "local", networkOnly},
		{changes, "dropOnResourceLimit=false", "a full queue will hold the sender back, where it missed the message"},
		{changes, "setOriginalDestination=true", "a message's JMSDestination will be the consumer's queue, not the topic"},
	}},
	{"compositeQueue compositeTopic", carried, "", []row{
		{carried, "name forwardOnly sendWhenNotMatched", ""},
		{holds, "forwardTo", ""},
		{harmless, "concurrentSend", "a message always reaches all of its destinations together"},
		{harmless, "copyMessage", obsolete},
	}},
	{"filteredDestination", carried, "", []row{
		{carried, "queue topic destination selector", ""},
		{changes, "filter", "KeelMQ runs no Java, so " + noForward},
	}},
	{"mirroredQueue", changes, noMirror, nil},

	// Plugins. One that is not listed has the class guards.

	{"statisticsBrokerPlugin", carried, "", nil},
	{"forcePersistencyModeBrokerPlugin forcePersistencyModeBroker", carried, "", []row{
		{carried, "persistenceFlag", ""},
		{harmless, "adminConnectionContext next", javaOnly},
	}},
	{"timeStampingBrokerPlugin", carried, "", []row{
		{carried, "zeroExpirationOverride ttlCeiling futureOnly", ""},
		{harmless, "processNetworkMessages", networkOnly},
		{harmless, "adminConnectionContext next", javaOnly},
	}},
	{"discardingDLQBrokerPlugin", carried, "", []row{
		{carried, "dropAll dropOnly dropTemporaryQueues dropTemporaryTopics", ""},
		{harmless, "reportInterval", logsOnly},
	}},
	{"redeliveryPlugin", carried, "", []row{
		{holds, "redeliveryPolicyMap", ""},
		{harmless, "adminConnectionContext next", javaOnly},
		{changes, "fallbackToDeadLetter=true sendToDlqIfMaxRetriesExceeded=true", "a failed message will become a dead letter, where it was dropped"},
	}},
	{"redeliveryPolicyMap", carried, "", []row{{holds, "redeliveryPolicyEntries entries defaultEntry", ""}}},
	{"redeliveryPolicy", carried, "", []row{
		{carried, `queue topic tempQueue tempTopic destination maximumRedeliveries initialRedeliveryDelay redeliveryDelay
			maximumRedeliveryDelay useExponentialBackOff backOffMultiplier`, ""},
		{harmless, "useCollisionAvoidance collisionAvoidancePercent", "KeelMQ does not vary the delays at random"},
		{harmless, "preDispatchCheck", clientSide},
	}},
	{"loggingBrokerPlugin connectionDotFilePlugin destinationDotFilePlugin udpTraceBrokerPlugin multicastTraceBrokerPlugin", harmless, logsOnly, []row{
		{harmless, `adminConnectionContext next file logAll logConnectionEvents logConsumerEvents logInternalEvents logMessageEvents
			logProducerEvents logSessionEvents logTransactionEvents perDestinationLogger address broadcast destination maxTraceDatagramSize
			timeToLive wireFormat wireFormatFactory`, ""},
	}},
	{"runtimeConfigurationPlugin", harmless, "KeelMQ reads its settings when it starts", []row{{harmless, "checkPeriod", ""}}},
	{"destinationsPlugin", changes, "the destinations in this plugin's file will not exist until they are used: list them in destinations", nil},
	{"virtualSelectorCacheBrokerPlugin", carried, "", []row{
		{harmless, "persistFile persistInterval", "KeelMQ stores the selectors with its other data"},
		{changes, "singleSelectorPerDestination=false ignoreWildcardSelectors=false", "a queue will go on collecting for every selector that its consumers have used"},
	}},
	{"destinationPathSeparatorPlugin", changes, "KeelMQ divides names only at dots, so wildcards will match other destinations", nil},
	{"traceBrokerPathPlugin", changes, "messages will lack the property that names the brokers which they passed", nil},
	{"partitionBrokerPlugin", changes, "KeelMQ does not send clients on to other brokers", nil},
	{"camelRoutesBrokerPlugin camelContext", changes, "KeelMQ runs no Camel routes, so they will move no messages until they run as a client", nil},

	// Security. Inside these elements, a name that is not listed has the class guards.

	{"simpleAuthenticationPlugin", carried, "", []row{
		{carried, "anonymousAccessAllowed anonymousGroup", ""},
		{holds, "users", ""},
		{harmless, "anonymousUser", "a client without credentials is always the user anonymous"},
		{guards, "userGroups userPasswords", "KeelMQ reads users only from <authenticationUser>"},
	}},
	{"authenticationUser", carried, "", []row{{carried, "username password groups", ""}}},
	{"jaasAuthenticationPlugin jaasCertificateAuthenticationPlugin jaasDualAuthenticationPlugin", carried, "", []row{
		{carried, "configuration sslConfiguration", ""},
		{harmless, "discoverLoginConfig", javaOnly},
	}},
	{"authorizationPlugin", carried, "", []row{{holds, "map", ""}}},
	{"authorizationMap", carried, "", []row{
		{holds, "authorizationEntries entries defaultEntry tempDestinationAuthorizationEntry", ""},
		{guards, "groupClass=org.apache.activemq.jaas.GroupPrincipal", "the names in the entries may not be those of groups"},
	}},
	{"authorizationEntry tempDestinationAuthorizationEntry", carried, "", []row{
		{carried, "queue topic tempQueue tempTopic destination read write admin", ""},
		{guards, "groupClass=org.apache.activemq.jaas.GroupPrincipal", "the names in the entry may not be those of groups"},
		{guards, "readACLs writeACLs adminACLs", "KeelMQ reads rights only from read, write and admin"},
	}},
	{"cachedLDAPAuthorizationMap lDAPAuthorizationMap", guards, noLDAP, nil},
	{"simpleAuthorizationMap", guards, "KeelMQ reads rights only from an <authorizationMap>", nil},

	// Stores

	{"kahaDB kahaDBJobScheduler", harmless, ownStore, []row{
		{harmless, `archiveCorruptedIndex archiveDataLogs brokerName brokerService checkForCorruptJournalFiles checkpointInterval
			checksumJournalFiles cleanupInterval cleanupOnStop compactAcksAfterNoGC compactAcksIgnoresStoreGrowth
			concurrentStoreAndDispatchQueues concurrentStoreAndDispatchTopics databaseLockedWaitDelay dataFileFactory directory
			directoryArchive enableAckCompaction enableIndexDiskSyncs enableIndexPageCaching enableIndexRecoveryFile enableIndexWriteAsync
			enableJournalDiskSyncs enableSubscriptionStatistics failIfDatabaseIsLocked failoverProducersAuditDepth forceRecoverIndex
			ignoreMissingJournalfiles indexCacheSize indexDirectory indexLFUEvictionFactor indexWriteBatchSize journalDiskSyncInterval
			journalDiskSyncStrategy journalMaxFileLength journalMaxWriteBatchSize legacyStoreArchiveDirectory lockKeepAlivePeriod
			maxAsyncJobs maxFailoverProducersToTrack preallocationScope preallocationStrategy scheduledThreadPoolExecutor stopOnError
			transactionIdTransformer usageManager useIndexLFRUEviction useLock`, ""},
		{changes, "purgeRecoveredXATransactionStrategy=NEVER", "a prepared XA transaction will outlast a restart, until its manager or an operator decides it"},
		{changes, "deleteAllJobs=false purgeStoreOnStartup=false", "scheduled messages will outlast a restart"},
		{changes, "locker", noStandby},
	}},
	{"mKahaDB filteredKahaDB", harmless, ownStore, []row{
		{holds, "filteredPersistenceAdapters persistenceAdapter adapter", ""},
		{harmless, `brokerName brokerService checkForCorruption directory journalCleanupInterval journalMaxFileLength journalWriteBatchSize
			lockKeepAlivePeriod scheduledThreadPoolExecutor stopOnError transactionStore usageManager useLock destination queue topic
			tempQueue tempTopic perDestination template usage`, ""},
		{changes, "locker", noStandby},
	}},
	{"jdbcPersistenceAdapter journalPersistenceAdapter journalPersistenceAdapterFactory journaledJDBC", harmless, ownStore, []row{
		{harmless, `adapter auditRecoveryDepth brokerName brokerService changeAutoCommitAllowed checkpointInterval cleanupPeriod
			createTablesOnStartup dataDirectory dataDirectoryFile dataSource directory ds enableAudit jdbcAdapter journal
			journalArchiveDirectory journalLogFileSize journalLogFiles journalThreadPriority lockAcquireSleepInterval lockDataSource
			lockKeepAlivePeriod longTermPersistence maxAuditDepth maxCheckpointMessageAddSize maxCheckpointWorkers maxProducersToAudit maxRows
			networkTimeout persistenceAdapter queryTimeout scheduledThreadPoolExecutor statements stopOnError taskRunnerFactory
			transactionIsolation usageManager useDatabaseLock useDedicatedTaskRunner useExternalMessageReferences useJournal useLock
			useQuickJournal wireFormat`, ""},
		{changes, "locker databaseLocker", noStandby},
	}},
	{`axionJDBCAdapter blobJDBCAdapter bytesJDBCAdapter db2JDBCAdapter defaultJDBCAdapter h2-jdbc-adapter hsqldb-jdbc-adapter
		imageBasedJDBCAdaptor informixJDBCAdapter maxdb-jdbc-adapter mysql-jdbc-adapter oracleBlobJDBCAdapter oracleJDBCAdapter
		postgresql-jdbc-adapter sqlServerJDBCAdapter streamJDBCAdapter sybase-jdbc-adapter transact-jdbc-adapter`, harmless, ownStore, []row{
		{harmless, "acksPkName batchStatements batchStatments engineType maxRows statements typeStatement useExternalMessageReferences", ""},
	}},
	{"pListStoreImpl", harmless, ownStore, []row{
		{harmless, `brokerService cleanupInterval directory enableIndexWriteAsync failIfDatabaseIsLocked indexCacheSize indexDirectory
			indexEnablePageCaching indexPageSize indexWriteBatchSize journalMaxFileLength journalMaxWriteBatchSize lazyInit`, ""},
	}},
	// The statements are SQL, and the other two stores were removed before 5.17.
	{"statements levelDB amqPersistenceAdapter", harmless, ownStore, []row{{harmless, "*", ""}}},
	{"defaultIOExceptionHandler jDBCIOExceptionHandler leaseLockerIOExceptionHandler", harmless, "KeelMQ holds senders back on a full disk, and stops if a sync fails", []row{
		{harmless, `brokerService ignoreAllErrors ignoreNoSpaceErrors ignoreSQLExceptions noSpaceMessage resumeCheckSleepPeriod
			sqlExceptionMessage stopStartConnectors systemExitOnShutdown`, ""},
	}},
	{"memoryPersistenceAdapter", changes, "ActiveMQ forgot all messages when it stopped, and KeelMQ will keep the persistent ones", nil},
	{"database-locker lease-database-locker shared-file-locker transact-database-locker replicatedLevelDB", changes, noStandby, nil},

	// What stands beside the broker

	{"connectionFactory xaConnectionFactory pooledConnectionFactory xaPooledConnectionFactory prefetchPolicy", harmless, clientSide, []row{{harmless, "*", ""}}},
	{"beans", carried, "", []row{
		{holds, topLevel, ""},
		{harmless, "default-lazy-init default-init-method default-destroy-method", javaOnly},
	}},
	{"import", carried, "", []row{{carried, "resource", ""}}},
	{"property-placeholder", carried, "", []row{
		{carried, "location locations fileEncoding file-encoding properties", ""},
		{harmless, `ignoreResourceNotFound ignore-resource-not-found ignoreUnresolvablePlaceholders ignore-unresolvable order
			searchSystemEnvironment constructor-arg`, javaOnly},
		{changes, `systemPropertiesModeName=SYSTEM_PROPERTIES_MODE_FALLBACK|SYSTEM_PROPERTIES_MODE_NEVER systemPropertiesMode=0|1
			system-properties-mode=FALLBACK|NEVER`,
			"the import takes a placeholder from the properties files before the environment, and ActiveMQ did the reverse: give such values with --set"},
	}},
	// These stand for Java classes that have no element. See kindOf.
	{"Log4jLogQuery", harmless, logsOnly, []row{{harmless, "*", ""}}},
	{"DataSource", harmless, ownStore, []row{{harmless, "*", ""}}},
	{"jasypt", harmless, "the import takes plain passwords, and writes their hashes", []row{{harmless, "*", ""}}},
	{"String", harmless, "it only holds a value", []row{{harmless, "constructor-arg", ""}}},
}
