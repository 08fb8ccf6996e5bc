// Package inspect shows what syncers have stored in a pair of clusters, and tries a pair before the first run.
// examples/kubectl-tandem prints its results.
//
//   - It changes nothing. It only lists and gets, and Check asks for access reviews.
//   - It reads the API servers, so no syncer need run. Of a syncer.Cluster it uses Client, Dynamic and Namespace.
//   - No Command that it suggests destroys data, or hands a disk to another namespace than the one it was made for.
//
// The two clusters are not read at one instant, so a claim that is just being made or deleted may show in an earlier
// state. Texts are for people, and their wording may change. They may quote what a user has written.
package inspect
