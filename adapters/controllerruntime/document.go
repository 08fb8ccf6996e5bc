package controllerruntime

import (
	"bytes"
	"strings"

	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// A document is the body of a request or an answer: an object, a subresource, a list, a Status, a patch or options.
type document struct {
	// Unstructured has its fields. It is empty for a JSON patch, and for a body that cannot be decoded.
	*unstructured.Unstructured
	// typed is set if the body was protobuf, and json if it was anything else.
	typed runtime.Object
	json  []byte
}

func decode(decoder runtime.Decoder, contentType string, body []byte) document {
	d := document{Unstructured: &unstructured.Unstructured{}}
	if !strings.HasPrefix(contentType, runtime.ContentTypeProtobuf) {
		d.json, _ = yaml.ToJSON(body)
		_ = json.Unmarshal(d.json, &d.Object)
		return d
	}
	typed, kind, err := decoder.Decode(body, nil, nil)
	if runtime.IsNotRegisteredError(err) { // A host's scheme seldom has PartialObjectMetadata.
		typed, kind, err = metascheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	}
	if err == nil {
		d.typed = typed
		d.Object, _ = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
		d.SetGroupVersionKind(*kind)
	}
	return d
}

// mayHaveLostBytes reports whether the JSON has U+FFFD, with which the server replaces stored bytes that are not UTF-8.
// An informer that receives protobuf gets those bytes as they are.
func (d document) mayHaveLostBytes() bool {
	return bytes.Contains(d.json, []byte(`\ufffd`)) || bytes.Contains(d.json, []byte("\ufffd"))
}
