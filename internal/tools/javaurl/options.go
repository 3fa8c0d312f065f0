package javaurl

import (
	"regexp"
	"slices"
	"strings"
)

// optionKind is the part of the Java client that reads an option.
type optionKind int

const (
	failoverOption optionKind = iota
	socketOption
	factoryOption
)

var (
	failoverOptions = strings.Fields(`initialReconnectDelay reconnectDelay maxReconnectDelay useExponentialBackOff reconnectDelayExponent
		maxReconnectAttempts startupMaxReconnectAttempts timeout randomize backup backupPoolSize priorityBackup priorityURIs trackMessages
		maxCacheSize trackTransactionProducers updateURIsSupported reconnectSupported updateURIsURL rebalanceUpdateURIs
		warnAfterReconnectAttempts nestedExtraQueryOptions`)
	monitorOptions = strings.Fields(`useKeepAlive keepAliveResponseRequired ignoreRemoteWireFormat ignoreAllWireFormatInfo
		connectAttemptTimeout readCheckTime writeCheckTime initialDelayTime`)
	socketOptions = strings.Fields(`connectionTimeout soTimeout soWriteTimeout socketBufferSize ioBufferSize closeAsync useLocalHost keepAlive
		tcpNoDelay soLinger diffServ typeOfService verifyHostName useInactivityMonitor
		minmumWireFormatVersion trace logWriterName startLogging dynamicManagement jmxPort daemon
		wireFormat.version wireFormat.tightEncodingEnabled wireFormat.cacheEnabled wireFormat.cacheSize wireFormat.stackTraceEnabled
		wireFormat.tcpNoDelayEnabled wireFormat.sizePrefixDisabled wireFormat.maxInactivityDuration wireFormat.maxInactivityDurationInitalDelay
		wireFormat.maxFrameSize wireFormat.maxFrameSizeEnabled wireFormat.includePlatformDetails wireFormat.host wireFormat.providerName
		wireFormat.providerVersion wireFormat.platformDetails`)
	// factoryOptions lists only the options that affect a wait. Each version of the client adds others, so those are
	// accepted unchecked.
	factoryOptions = strings.Fields(`jms.sendTimeout jms.closeTimeout jms.requestTimeout jms.connectResponseTimeout`)

	listedOptions  = slices.Concat(failoverOptions, monitorOptions, socketOptions, factoryOptions)
	numericOptions = append(strings.Fields(`timeout maxReconnectAttempts startupMaxReconnectAttempts connectionTimeout soWriteTimeout
		wireFormat.maxInactivityDuration wireFormat.maxInactivityDurationInitalDelay`), factoryOptions...)

	// mistakes maps the usual wrong names, in lower case, to the right ones.
	mistakes = map[string]string{
		"sendtimeout": "jms.sendTimeout", "closetimeout": "jms.closeTimeout", "backoffmultiplier": "reconnectDelayExponent",
		"maxinactivityduration":                        "wireFormat.maxInactivityDuration",
		"wireformat.maxinactivitydurationinitialdelay": "wireFormat.maxInactivityDurationInitalDelay",
	}

	plainName = regexp.MustCompile(`^[a-zA-Z.]{1,100}$`)
)

func kindOf(name string) optionKind {
	switch {
	case strings.HasPrefix(name, "jms."):
		return factoryOption
	case slices.Contains(failoverOptions, name):
		return failoverOption
	}
	return socketOption
}

// listed returns the known option that the typed name was meant to be, or "" if there is none.
func listed(typed string) string {
	bare := strings.TrimPrefix(typed, "transport.") // a prefix that is right for .NET and for a broker's own connectors
	for _, known := range listedOptions {
		if strings.EqualFold(known, bare) {
			return known
		}
	}
	return mistakes[strings.ToLower(bare)]
}

// spelling is like listed, but also accepts the options that are not checked.
func spelling(typed string) string {
	if name := listed(typed); name != "" || !plainName.MatchString(typed) {
		return name
	}
	if strings.HasPrefix(typed, "jms.") || strings.HasPrefix(typed, "socket.") {
		return typed
	}
	return ""
}

// sameSetter reports whether Java finds the same setter for both names. Java ignores the case of the first letter.
func sameSetter(name, typed string) bool {
	i := strings.LastIndexByte(name, '.') + 1
	return name == typed || strings.EqualFold(name, typed) && name[:i] == typed[:i] && name[i+1:] == typed[i+1:]
}
