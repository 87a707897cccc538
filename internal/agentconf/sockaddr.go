package agentconf

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/go-sockaddr/template"
)

// TemplateError says why a setting's go-sockaddr template gave no address.
type TemplateError struct {
	// Setting is the name in the config, such as bind_addr.
	Setting string
	Cause   error
}

func (e *TemplateError) Error() string {
	return fmt.Sprintf("the address template in the agent's %s cannot be used: %v", e.Setting, e.Cause)
}

// Problem returns the error of a setting whose template failed, or nil.
func (c *Config) Problem(setting string) error {
	for _, e := range c.Unresolved {
		if e.Setting == setting {
			return e
		}
	}
	return nil
}

// ConsulAddressSetting is the name of Consul.Address, for Problem.
const ConsulAddressSetting = "consul.address"

func isTemplate(addr string) bool { return strings.Contains(addr, "{{") }

// resolveTemplates runs the templates on this machine's interfaces, as the agent
// does after it has merged its files. The agent runs none in client.servers,
// retry_join or vault.address.
func (c *Config) resolveTemplates() {
	type address struct {
		setting string
		value   *string
		several bool
	}
	addresses := []address{
		{"bind_addr", &c.BindAddr, false},
		{"addresses.http", &c.HTTPAddr, true},
		{"addresses.rpc", &c.RPCAddr, false},
		{"advertise.http", &c.AdvertiseHTTP, false},
		{"advertise.rpc", &c.AdvertiseRPC, false},
		{ConsulAddressSetting, &c.Consul.Address, false},
	}
	for i := range c.OtherConsuls {
		addresses = append(addresses, address{c.OtherConsuls[i].AddressSetting(), &c.OtherConsuls[i].Address, false})
	}
	for _, s := range addresses {
		if !isTemplate(*s.value) {
			continue
		}
		if result, err := resolve(*s.value, s.several); err != nil {
			c.Unresolved = append(c.Unresolved, &TemplateError{s.setting, err})
		} else {
			*s.value = result
		}
	}
}

func resolve(source string, several bool) (string, error) {
	result, err := template.Parse(source)
	if err != nil {
		// The library's message starts with the whole setting, which may hold a password.
		_, cause, _ := strings.Cut(err.Error(), fmt.Sprintf("%+q: ", source))
		if cause == "" || strings.Contains(source, "@") {
			return "", errors.New("it is not a valid go-sockaddr template")
		}
		return "", errors.New(strings.Replace(cause, "template: sockaddr.Parse:", "line ", 1))
	}
	addrs := strings.Fields(result)
	switch {
	case len(addrs) == 0:
		return "", errors.New("it matches no address of this machine")
	case len(addrs) > 1 && !several:
		return "", fmt.Errorf("it matches %d addresses, and Nomad needs one", len(addrs))
	}
	return strings.Join(addrs, " "), nil
}
