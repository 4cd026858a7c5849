"""Words by which the checks know what a field or a line is about. They are in lower case and have no accents."""

import re


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


ID_FIELDS = _set("number no nr num nummer numero id identifier ref reference iban bic swift sku isbn ean gtin vin ssn")
PHONE_FIELDS = _set("phone telephone tel mobile fax")
SELLERS = _set("vendor supplier seller merchant issuer payee sender verkaufer lieferant fournisseur proveedor")
BUYERS = _set("customer client buyer recipient payer kaufer kunde cliente")
PARTIES = (
    SELLERS
    | BUYERS
    | _set("company organization organisation employer employee author patient tenant landlord holder manufacturer")
    | _set("bank store business contact person applicant candidate owner first last full")
)
"""A field that is named for one of these, with or without `name`, holds a name that is printed."""
AMOUNT_FIELDS = _set("total subtotal amount sum net gross balance price cost due betrag summe montant importe")
UNSIGNED_FIELDS = _set("discount rebate allowance paid prepaid payment deposit credit debit refund withheld deduction")
"""Such an amount is often printed with a minus and given without one, or the other way round."""
COMPOSED_FIELDS = _set(
    "summary abstract overview category type kind class classification label tag tags topic topics subject sentiment "
    "tone language lang country currency status reason explanation comment comments note notes translation answer"
)
JUDGED_FIELDS = _set("confidence rating score probability likelihood relevance sentiment priority severity urgency")
COUNTED_FIELD = re.compile(
    r".+ count|(?:num|n|number of|count of) .+|.*\b(?:years|months)\b.*experience|experience years"
)
"""A small number in a field that is named in one of these two ways is the model's own work."""
QUANTITY_FIELDS = _set("qty quantity count units menge anzahl quantite cantidad")
ZERO = re.compile(r"\b(?:free|exempt|waived|nil|none|no charge|n/[ac]|included|gratis|kostenlos|gratuit|offert)\b")
DATE_PARTS = ("year", "month", "day")
LEGAL_FORMS = _set(
    "gmbh mbh ag kg ug ohg se co ltd limited llc llp lp plc inc incorporated corp corporation company pty pte "
    "sa sas sarl eurl srl spa sl bv nv ab as aps oy kft sro"
)
SHORT_FORMS = {"corporation": "corp", "incorporated": "inc", "limited": "ltd", "company": "co", "and": "&"}
BEFORE_A_NAME = PARTIES | _set(
    "name from to by for of at and dear attn mr mrs ms dr prof herr frau firma von an de the invoice receipt bill "
    "rechnung facture pay remit welcome copyright thanks"
)
ID_LABELS = _set("number no nr nummer numero ref id rechnungsnummer")
LABELS = (
    (_set("total gross"), _set("total gross grand brutto gesamt endbetrag zahlbetrag ttc totale totaal due payable")),
    (_set("net subtotal"), _set("net subtotal ohne exkl excl ht imponibile")),
    (_set("tax vat"), _set("tax vat gst ust mwst steuer tva iva btw")),
    (_set("due"), _set("due fallig zahlbar bis until echeance vencimiento scadenza")),
    (_set("date issued"), _set("date datum vom issued fecha data")),
    (ID_FIELDS, ID_LABELS | _set("invoice rechnung facture factura beleg")),
    (SELLERS, SELLERS | _set("from name")),
    (BUYERS, BUYERS | _set("bill billed name")),
    (_set("currency"), _set("currency wahrung devise moneda valuta")),
)
"""Pairs the words of a field's name with the words that label such a value on a page."""
TOTAL_LINE = re.compile(
    r"\b(?:(?:sub|grand)? ?-?tota+l|sum\b|net(?:to)?\b|gross\b|balance\b|amount (?:due|paid)|due\b|carried|brought"
    r"|gesamt|brutto\b|ubertrag|solde\b|saldo\b|imponibile)|summe\b|[a-z]betrag\b"
)
CHARGE_LINE = re.compile(
    r"\b(?:tax(?:es?)?|vat|[ghp]st|ust|mwst|tva|iva|btw|discount|rebate|coupon|shipping|delivery|freight|postage|tip"
    r"|rounding|paid|payment|cash|change|skonto|abzgl|zzgl|remise|descuento|sconto|korting|porto?)\b"
    r"|steuer|rabatt|nachlass|(?:ab|zu)schlag|versand|(?:transport|fracht)kosten"
)
"""A line with one of these two kinds of word sums up a table or adjusts its sum, and is no item."""
HEADING = re.compile(
    r"(?:(?:tax |commercial )?invoice|[a-z]*rechnung(?:s-?)?|facture|factura|fattura|factuur|receipt|credit note"
    r"|gutschrift|beleg-)(?: \([^()]*\)){0,2}\s?(?:number|nummer|numero|no|nr|n°|#)?"
    r"[\s.:#]*(?P<id>[a-z/-]*[0-9][\w/-]{2,})(?![.,]?\w)"
)
"""This matches the line that names an invoice and gives its number."""
CREDIT_NOTE = re.compile(
    r"(?:tax )?credit (?:note|memo)|gutschrift|(?:facture d')?avoir\b|nota d[ei] credito|creditnota"
)
ASKS_FOR_PAYMENT = re.compile(r"\b(?:(?:amount|balance|payment|total) due|minimum payment|to pay|your bill)\b")
SECTION = re.compile(
    rf"(?:{'|'.join(sorted(SELLERS | BUYERS))}|(?:ship|bill|sold|remit|deliver)(?:ped|ed)?[ -](?:to|from)|from|to"
    r"|shipper|consignee|shipping|billing|delivery|landlord|tenant|employer|employee|emergency contact"
    r"|(?:previous|prior|last|current|this|next) [a-z]+)(?: (?:address|details|information|info))?:?"
)
"""This matches a heading that says whose, or which period's, the values below it are."""
CONTINUED = re.compile(r"\b(?:continued|carried|brought|ubertrag|(?:page|seite|pagina) (?:[2-9]|[1-9][0-9]))\b")
CURRENCY_SIGNS = {
    **dict.fromkeys(("usd", "cad", "aud", "nzd", "sgd", "hkd", "mxn"), r"\$|\bdollars?\b"),
    **dict.fromkeys(("sek", "nok", "dkk", "isk"), r"\bkr\b"),
    "eur": r"€|\beuros?\b",
    "gbp": r"£|\bpounds?\b",
    "jpy": r"[¥円]|\byen\b",
    "cny": r"[¥元]|\brmb\b",
    "inr": r"₹|\brs\b",
    "chf": r"\bs?fr\b",
    "brl": r"r\$",
    "pln": r"\bz[łŁl]\b",
    "czk": r"\bkc\b",
    "huf": r"\bft\b",
    "krw": "[₩원]",
    "try": r"₺|\btl\b",
    "rub": "₽|руб",
    "uah": "₴|грн",
    "ils": "₪",
    "thb": "฿",
    "php": "₱",
    "vnd": "₫",
    "ngn": "₦",
}
