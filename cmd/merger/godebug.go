// Java truststores, and some private certificate authorities, have certificates with a negative serial number. By
// default, Go refuses such a certificate, and so the whole truststore. Allowing it is safe, because verification
// ignores the number.

//go:debug x509negativeserial=1

package main
