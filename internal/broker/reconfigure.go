package broker

// Reconfigure puts new settings into effect.
func (b *Broker) Reconfigure(s Settings) {
	b.Config = b.Config.With(s)
	b.Rights.Access = s.Access
	b.Routes.Reconfigure(b.routeConfig())
}

// WhenReconfigured calls done once all that exists has the latest settings, and what that wrote has committed.
func (b *Broker) WhenReconfigured(done func()) { b.Log.WhenCommitted(done) }
