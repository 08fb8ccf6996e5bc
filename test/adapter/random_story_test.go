package adapter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// What the network may do to a write.
const (
	loseIt        = "lost on its way"
	loseItsAnswer = "with its answer lost"
	answerIt504   = "stored, and answered with a timeout"
)

// chosenByServer matches what no two runs share: versions, UIDs, times and the ends of generated names.
var chosenByServer = regexp.MustCompile(`"resourceVersion":"\d+"|[0-9a-f]{8}-[0-9a-f-]{27}|\d{4}-\d\d-\d\dT[\d:]{8}Z|\b(z|hooked|kube-api-access)-\w{5}\b`)

func (w *walk) tell(format string, args ...any) {
	line := strings.NewReplacer(w.namespace, "first", w.other, "second").Replace(fmt.Sprintf(format, args...))
	w.story = append(w.story, chosenByServer.ReplaceAllString(line, "$1?"))
}

// summary is the story without its requests and objects.
func (w *walk) summary() string {
	return strings.Join(slices.DeleteFunc(slices.Clone(w.story), func(line string) bool {
		return strings.HasPrefix(line, " ") && !strings.HasPrefix(line, "  error")
	}), "\n")
}

// print leaves out the managed fields, whose order depends on the clock.
func (w *walk) print(obj runtime.Object) string {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
	w.ok(err)
	unstructured.RemoveNestedField(fields, "metadata", "managedFields")
	data, err := json.Marshal(fields)
	w.ok(err)
	return string(data)
}

func (w *walk) printBody(req *http.Request) string {
	reader, err := req.GetBody()
	w.ok(err)
	body, err := io.ReadAll(reader)
	w.ok(err)
	if req.Header.Get("Content-Type") == runtime.ContentTypeProtobuf {
		obj, _, err := serializer.NewCodecFactory(scheme).UniversalDeserializer().Decode(body, nil, nil)
		w.ok(err)
		return w.print(obj)
	}
	if obj := (&unstructured.Unstructured{}); obj.UnmarshalJSON(body) == nil {
		return w.print(obj)
	}
	return string(body) // A patch.
}

// noteWrites puts each write into the story as it leaves the client, and then does to it what fate says.
func (w *walk) noteWrites(fate string) meddler {
	return func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		if req.Method == http.MethodGet {
			return next.RoundTrip(req)
		}
		w.tell("  request: %s %s %v %s", req.Method, req.URL, req.Header, w.printBody(req))
		if fate == loseIt {
			return nil, errLost
		}
		response, err := next.RoundTrip(req)
		if err != nil || fate == "" {
			return response, err
		}
		if err := response.Body.Close(); err != nil || fate == loseItsAnswer {
			return nil, errors.Join(errLost, err)
		}
		return &http.Response{Request: req, StatusCode: http.StatusGatewayTimeout, Body: http.NoBody}, nil
	}
}
