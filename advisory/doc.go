// Package advisory owns ActiveMQ's encodings of advisories and statistics, in both directions.
//
// A broker builds a Body or a Map and stores its JSON, which has the shape that ActiveMQ 5.17 writes
// except that strings are always quoted. An edge turns that JSON into what each subscriber asked for
// with RenderBody and RenderMap. A listener reads what any version of ActiveMQ or Sluice sends, JSON
// or XML, with Decode and DecodeMap.
//
// Destinations are written "queue://x", "topic://x", "temp-queue://x" and "temp-topic://x".
package advisory
