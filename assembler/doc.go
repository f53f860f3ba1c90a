// Package assembler turns marks into documents. It uses no network and no clock,
// so equal views under equal plans give equal bytes. now() is a part of the view.
//
// A Page works on one view of the rows. Add walks a mark up the plan's joins to
// the root rows that hang from it, and Documents builds each of their ids once by
// going down the joins again, appending the stored JSON fragments.
//
// A walk may go on in a later view. It then finds every root row that hung from
// the mark all along; a row that moved meanwhile has a mark of its own.
//
// Memory depends on a page's limit and the plan's depth, and not on the size of a
// table or a fan-out.
package assembler
