package jolokia

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// class is a kind of bean, under the name of ActiveMQ's class.
type class struct {
	name       string
	operations []operation
}

// operation is one signature of a bean's method.
type operation struct {
	name       string
	parameters []parameter
	returns    string
	about      string
	run        func(call) (any, error)
	// readOnly is set if the operation changes nothing.
	readOnly bool
}

type parameter struct{ name, javaType string }

// target is what a bean stands for.
type target struct {
	destination            model.Destination
	clientID, subscription string
}

// call is one use of an operation. Its arguments have been checked against the parameters, and null is "".
type call struct {
	*registry
	target
	arguments map[parameter]string
}

func (o operation) signature() string {
	types := make([]string, len(o.parameters))
	for i, p := range o.parameters {
		types[i] = p.javaType
	}
	return "(" + strings.Join(types, ",") + ")"
}

func (r *registry) exec(name objectName, request jolokiaRequest) (any, error) {
	if name.isPattern() {
		return nil, badRequest("an operation needs the name of one bean, not a pattern")
	}
	if err := r.ctx.Err(); err != nil {
		return nil, fmt.Errorf("the operation was not begun, since the request has run out of time: %w", err)
	}
	b, err := r.findTarget(name)
	if err != nil {
		return nil, err
	}
	op, err := b.class.operation(request.Operation, name)
	if err != nil {
		return nil, err
	}
	if len(request.Arguments) != len(op.parameters) {
		return nil, badRequest("Invalid number of operation arguments: %s%s takes %d, not %d", op.name, op.signature(), len(op.parameters), len(request.Arguments))
	}
	c := call{r, b.target, map[parameter]string{}}
	for i, p := range op.parameters {
		text, ok := request.Arguments[i].text()
		if _, err := strconv.ParseInt(text, 10, 32); !ok || p.javaType == "int" && err != nil {
			return nil, badRequest("the argument %s must be of type %s, not %.100s", p.name, p.javaType, request.Arguments[i].RawMessage)
		}
		c.arguments[p] = text
	}
	value, err := op.run(c)
	if !op.readOnly {
		r.forgetListings()
	}
	switch {
	case errors.Is(err, model.ErrNotFound) && b.class != brokerClass:
		return nil, noSuchBean(name.format(false))
	case errors.Is(err, model.ErrNotFound):
		return nil, thrown("javax.jms.InvalidDestinationException", "%v", err)
	}
	return value, err
}

// findTarget takes a queue's name on trust if the user may not read the queue, since the right to administer it is enough for a purge.
func (r *registry) findTarget(name objectName) (bean, error) {
	beans, err := r.findSome(name)
	_, missing := errors.AsType[*exception](err)
	queueName, _ := name.get("destinationName")
	queue := model.Destination{Kind: model.Queue, Name: queueName}
	switch {
	case (missing || model.CodeOf(err) == model.Denied) && name.matches(r.nameOf(queue)):
		return bean{class: queueClass, target: target{destination: queue}}, nil
	case err != nil:
		return bean{}, err
	case len(beans) > 1:
		return bean{}, badRequest("%d beans have this name, since a name has _ in place of : , and quotes: use /api/v1 or the keelmq command", len(beans))
	}
	return beans[0], nil
}

// operation finds a method by its name, which needs a signature if the method has several.
func (c *class) operation(text string, bean objectName) (operation, error) {
	name, types, signed := strings.Cut(text, "(")
	named := slices.DeleteFunc(slices.Clone(c.operations), func(o operation) bool { return o.name != name })
	var signatures []string
	for _, o := range named {
		if o.signature() == "("+strings.ReplaceAll(types, " ", "") || !signed && len(named) == 1 {
			return o, nil
		}
		signatures = append(signatures, o.signature())
	}
	switch known := strings.Join(signatures, ","); {
	case len(named) == 0:
		return operation{}, badRequest("No operation %.100q found on MBean %s: a list request shows those that KeelMQ has", name, bean.format(false))
	case signed:
		return operation{}, badRequest("No operation %.200q on MBean %s exists. Known signatures: %s", text, bean.format(false), known)
	default:
		return operation{}, badRequest("Operation %s on MBean %s is overloaded: add one of the signatures %s", name, bean.format(false), known)
	}
}

// thrown is a failure of the operation itself.
func thrown(class, format string, args ...any) error {
	return &exception{http.StatusInternalServerError, class, fmt.Sprintf(format, args...)}
}
