package api

// SignIn says who the caller is, and how a person can sign in.
type SignIn struct {
	// HasUsers is false if everyone may do everything.
	HasUsers bool `json:"hasUsers"`
	// User is empty if the caller has to sign in, or if the broker has no users.
	User string `json:"user,omitempty"`
	// Session is set if the user is that of a session's cookie, and can sign out.
	Session bool `json:"session"`
	// Provider is the host of the OpenID Connect provider at which a person can sign in.
	Provider string `json:"provider,omitempty"`
}

// Credentials is a user and a password, or the answer of an OpenID Connect provider.
type Credentials struct {
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`

	// Attempt and RedirectURL are those of the ProviderVisit. State and Code are from the provider.
	Attempt     string `json:"attempt,omitempty"`
	RedirectURL string `json:"redirectUrl,omitempty"`
	State       string `json:"state,omitempty"`
	Code        string `json:"code,omitempty"`
}

// NewProviderVisit begins a sign-in at the OpenID Connect provider.
type NewProviderVisit struct {
	// RedirectURL is the console's address, as it is registered with the provider.
	RedirectURL string `json:"redirectUrl"`
}

// ProviderVisit is a sign-in that has begun.
type ProviderVisit struct {
	// URL is the provider's page.
	URL string `json:"url"`
	// Attempt is a secret that the caller keeps until the provider has answered.
	Attempt string `json:"attempt"`
}
