"""English spellings whose pronunciations differ in meaning.

A pair that differs only by accent or habit ("either", "route", "address", "research") must never be listed. The source
audio chooses between the entries, so the speaker's accent would pass into the output.
"""

from typing import NamedTuple


class Sense(NamedTuple):
    """One pronunciation of a heteronym.

    Attributes:
        phones: The pronunciation.
        tags: Its parts of speech: N noun, A adjective, V base verb, S third-person verb, P past tense or participle.
        log_prior: Its log odds against the commonest sense, in nats, without context.
    """

    phones: str
    tags: str
    log_prior: float


# A spelling, then the phones, tags and log prior of each sense.
_TABLE = """
abuse        əbjˈus N 0          əbjˈuz V -1
abuses       əbjˈusᵻz N 0        əbjˈuzᵻz S -1
advocate     ˈædvəkət N 0        ˈædvəkˌAt V -1
advocates    ˈædvəkəts N 0       ˈædvəkˌAts S -1
affect       əfˈɛkt V 0          ˈæfˌɛkt N -4
alternate    ˈɔltəɹnət NA 0      ˈɔltəɹnˌAt V -1
analyses     ənˈæləsˌiz N 0      ˈænᵊlˌIzᵻz S -2
appropriate  əpɹˈOpɹiət A 0      əpɹˈOpɹiˌAt V -3
approximate  əpɹˈɑksəmət A 0     əpɹˈɑksəmˌAt V -2
articulate   ɑɹtˈɪkjələt A 0     ɑɹtˈɪkjəlˌAt V 0
associate    əsˈOsiət NA 0       əsˈOsiˌAt V -1
associates   əsˈOsiəts N 0       əsˈOsiˌAts S -2
attribute    ˈætɹəbjˌut N 0      ətɹˈɪbjˌut V -1
attributes   ˈætɹəbjˌuts N 0     ətɹˈɪbjˌuts S -1
axes         ˈæksˌiz N 0         ˈæksᵻz NS 0
bases        bˈAsᵻz NS 0         bˈAsiz N -2
bass         bˈAs NA 0           bˈæs N 0
bow          bˈO N 0             bˈW NV 0
bowed        bˈWd AP 0           bˈOd AP -3
bows         bˈOz N 0            bˈWz NS 0
buffet       bʊfˈA N 0           bˈʌfət V -3
close        klˈOs A 0           klˈOz V -0.5
closer       klˈOsəɹ A 0         klˈOzəɹ N -6
combine      kəmbˈIn V 0         kˈɑmbˌIn N -3
commune      kˈɑmjˌun N 0        kəmjˈun V -1
compound     kˈɑmpˌWnd NA 0      kəmpˈWnd V -3
compress     kəmpɹˈɛs V 0        kˈɑmpɹˌɛs N -1
conduct      kˈɑndˌʌkt N 0       kəndˈʌkt V 0
conflict     kˈɑnflˌɪkt N 0      kənflˈɪkt V -3
conflicts    kˈɑnflˌɪkts N 0     kənflˈɪkts S -2
console      kˈɑnsˌOl N 0        kənsˈOl V -1
consoles     kˈɑnsˌOlz N 0       kənsˈOlz S -1
content      kˈɑntɛnt N 0        kəntˈɛnt AV 0
contents     kˈɑntɛnts N 0       kəntˈɛnts S -4
contest      kˈɑntˌɛst N 0       kəntˈɛst V -2
contract     kˈɑntɹˌækt N 0      kəntɹˈækt V -2
contracts    kˈɑntɹˌækts N 0     kəntɹˈækts S -2
converse     kənvˈɜɹs V 0        kˈɑnvˌɜɹs NA 0
convert      kənvˈɜɹt V 0        kˈɑnvˌɜɹt N -2
converts     kənvˈɜɹts S 0       kˈɑnvˌɜɹts N 0
convict      kənvˈɪkt V 0        kˈɑnvˌɪkt N 0
convicts     kˈɑnvˌɪkts N 0      kənvˈɪkts S -1
coordinate   kOˈɔɹdənˌAt V 0     kOˈɔɹdənət NA -1
coordinates  kOˈɔɹdənəts N 0     kOˈɔɹdənˌAts S -1
defect       dˈifɛkt N 0         dəfˈɛkt V -2
defects      dˈifɛkts N 0        dəfˈɛkts S -3
delegate     dˈɛləɡət N 0        dˈɛləɡˌAt V -1
delegates    dˈɛləɡəts N 0       dˈɛləɡˌAts S -2
deliberate   dəlˈɪbəɹət A 0      dəlˈɪbəɹˌAt V -2
desert       dˈɛzəɹt NA 0        dəzˈɜɹt V -1.5
deserts      dˈɛzəɹts N 0        dəzˈɜɹts NS -1.5
diagnoses    dˌIəɡnˈOsˌiz N 0    dˌIəɡnˈOsᵻz S -1
digest       dIʤˈɛst V 0         dˈIʤˌɛst N -1
does         dˈʌz S 0            dˈOz N -9
dove         dˈʌv N 0            dˈOv P 0
duplicate    dˈupləkət NA 0      dˈupləkˌAt V -1
elaborate    əlˈæbəɹət A 0       əlˈæbəɹˌAt V -1
entrance     ˈɛntɹəns N 0        ɪntɹˈæns V -5
estimate     ˈɛstəmət N 0        ˈɛstəmˌAt V 0
estimates    ˈɛstəməts N 0       ˈɛstəmˌAts S -1
excuse       ɪkskjˈuz V 0        ɪkskjˈus N 0
excuses      ɪkskjˈusᵻz N 0      ɪkskjˈuzᵻz S -2
exploit      ɪksplˈYt V 0        ˈɛksplˌYt N -1
exploits     ˈɛksplˌYts N 0      ɪksplˈYts S -1
extract      ɪkstɹˈækt V 0       ˈɛkstɹˌækt N 0
extracts     ˈɛkstɹˌækts N 0     ɪkstɹˈækts S -1
graduate     ɡɹˈæʤəwət NA 0      ɡɹˈæʤʊˌAt V -1
graduates    ɡɹˈæʤəwəts N 0      ɡɹˈæʤʊˌAts S -2
incense      ˈɪnsˌɛns N 0        ɪnsˈɛns V -3
insult       ˈɪnsˌʌlt N 0        ɪnsˈʌlt V -1
insults      ˈɪnsˌʌlts N 0       ɪnsˈʌlts S -2
intimate     ˈɪntəmət NA 0       ˈɪntəmˌAt V -3
invalid      ɪnvˈælɪd A 0        ˈɪnvəlɪd N -1
lead         lˈid NAV 0          lˈɛd NA -1
leads        lˈidz NS 0          lˈɛdz N -5
live         lˈɪv V 0            lˈIv A -1
lives        lˈIvz N 0           lˈɪvz S 0
minute       mˈɪnət N 0          mInˈut A -3
misread      mˌɪsɹˈɛd AP 0       mˌɪsɹˈid V -1
moderate     mˈɑdəɹət NA 0       mˈɑdəɹˌAt V -3
moped        mˈOpˌɛd N 0         mˈOpt P -1
object       ˈɑbʤəkt N 0         əbʤˈɛkt V -1
objects      ˈɑbʤəkts N 0        əbʤˈɛkts S -2
perfect      pˈɜɹfəkt A 0        pəɹfˈɛkt V -4
permit       pˈɜɹmɪt N 0         pəɹmˈɪt V 0
permits      pˈɜɹmɪts N 0        pəɹmˈɪts S 0
polish       pˈɑlɪʃ NV 0         pˈOlɪʃ NA 0
present      pɹˈɛzᵊnt NA 0       pɹizˈɛnt V -1
presents     pɹˈɛzᵊnts N 0       pɹizˈɛnts S 0
proceeds     pɹˈOsˌidz N 0       pɹəsˈidz S 0
produce      pɹədˈus V 0         pɹˈOdˌus N -1
project      pɹˈɑʤˌɛkt N 0       pɹəʤˈɛkt V -2
projects     pɹˈɑʤˌɛkts N 0      pɹəʤˈɛkts S -2
proofread    pɹˈufɹˌid V 0       pɹˈufɹˌɛd AP -1
putting      pˈʊTɪŋ NAV 0        pˈʌTɪŋ NAV -5
read         ɹˈid V 0            ɹˈɛd AP 0
rebel        ɹˈɛbᵊl NA 0         ɹəbˈɛl V -1
rebels       ɹˈɛbᵊlz N 0         ɹəbˈɛlz S -2
record       ɹˈɛkəɹd NA 0        ɹəkˈɔɹd V -1
records      ɹˈɛkəɹdz N 0        ɹəkˈɔɹdz S -2
refuse       ɹəfjˈuz V 0         ɹˈɛfjˌus N -2
reject       ɹəʤˈɛkt V 0         ɹˈiʤˌɛkt N -3
reread       ɹˌiɹˈid V 0         ɹˌiɹˈɛd AP 0
resent       ɹizˈɛnt V 0         ɹisˈɛnt AP -1
resume       ɹəzˈum V 0          ɹˈɛzəmˌA N 0
resumes      ɹəzˈumz S 0         ɹˈɛzəmˌAz N 0
row          ɹˈO NV 0            ɹˈW NV -2
rows         ɹˈOz NS 0           ɹˈWz NS -2
sake         sˈAk N 0            sˈɑki N -5
separate     sˈɛpəɹət A 0        sˈɛpəɹˌAt V -1
sewer        sˈuəɹ N 0           sˈOəɹ N -5
sow          sˈO V 0             sˈW N -1
sows         sˈOz S 0            sˈWz N 0
subject      sˈʌbʤɛkt NA 0       səbʤˈɛkt V -3
subjects     sˈʌbʤɛkts N 0       səbʤˈɛkts S -3
suspect      sˈʌspˌɛkt NA 0      səspˈɛkt V 0
suspects     sˈʌspˌɛkts N 0      səspˈɛkts S 0
tear         tˈɛɹ NV 0           tˈɪɹ N 0
tearing      tˈɛɹɪŋ NAV 0        tˈɪɹɪŋ NAV -3
tears        tˈɪɹz N 0           tˈɛɹz NS -1.5
use          jˈuz V 0            jˈus N -1
uses         jˈuzᵻz S 0          jˈusᵻz N -1
wind         wˈɪnd N 0           wˈInd V -1
winds        wˈɪndz N 0          wˈIndz S -1
wound        wˈund NV 0          wˈWnd AP 0
"""


def _parse_table(table: str) -> dict[str, list[Sense]]:
    heteronyms = {}
    for line in table.strip().splitlines():
        spelling, *fields = line.split()
        senses = zip(fields[0::3], fields[1::3], fields[2::3], strict=True)
        heteronyms[spelling] = [Sense(phones, tags, float(log_prior)) for phones, tags, log_prior in senses]
    return heteronyms


HETERONYMS = _parse_table(_TABLE)
