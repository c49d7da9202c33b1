package plan

import (
	"iter"
	"slices"
)

// A view that a query uses twice is one subtree with two parents. If such views nest, the paths through the tree double
// with each level. So whatever descends a tree must visit a shared node once, as the functions of this file do.

// Nodes yields the nodes of a tree from left to right, each before its inputs. A shared node is yielded only once.
func Nodes(root Node) iter.Seq[Node] {
	return func(yield func(Node) bool) {
		isSeen := map[Node]bool{}
		pending := []Node{root}
		for len(pending) > 0 {
			node := pending[len(pending)-1]
			pending = pending[:len(pending)-1]
			if isSeen[node] {
				continue
			}
			isSeen[node] = true
			if !yield(node) {
				return
			}
			for _, input := range slices.Backward(node.Inputs()) {
				pending = append(pending, input)
			}
		}
	}
}

// NodesOf returns the nodes of a tree that have the type T, in the order of Nodes.
func NodesOf[T Node](root Node) (nodes []T) {
	for node := range Nodes(root) {
		if typed, isOfType := node.(T); isOfType {
			nodes = append(nodes, typed)
		}
	}
	return nodes
}

// bottomUp computes a result for the root of a tree. Compute gets a node, and a function that returns the result for a
// node below it. It is called at most once for each node.
func bottomUp[Result any](root Node, compute func(node Node, resultOf func(Node) Result) Result) Result {
	return memoized(compute)(root)
}

// memoized is like bottomUp, but returns the function that gives the result for any node.
func memoized[Result any](compute func(node Node, resultOf func(Node) Result) Result) func(Node) Result {
	results := map[Node]Result{}
	var resultOf func(Node) Result
	resultOf = func(node Node) Result {
		result, isKnown := results[node]
		if !isKnown {
			result = compute(node, resultOf)
			results[node] = result
		}
		return result
	}
	return resultOf
}

// mapInputs calls a function for each input of a node.
func mapInputs[Result any](node Node, f func(Node) Result) (results []Result) {
	for _, input := range node.Inputs() {
		results = append(results, f(input))
	}
	return results
}
